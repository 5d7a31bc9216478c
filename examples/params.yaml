# Every parameter of the forecaster and the camera, at its default. Copy this file, keep the lines that you change, and:
#   ros2 launch ego_forecast live.launch.py params_file:=FILE
# An argument on the command line wins over the file.

/**/ego_forecast:
  ros__parameters:
    # pass JPEG colour and lossless PNG depth, as between machines
    compressed: false
    # how far ahead the palms' poses and the occupied space look, up to 1 s
    look_ahead_s: 0.5
    # the speed scale is 0 while the wearer is this near a zone
    stop_distance_m: 0.15
    # the speed scale is below 1 while the wearer is this near a zone
    slow_distance_m: 0.25
    # where to send the wearer as a CollisionObject; MoveIt reads /collision_object
    moveit_topic: ""
    # whose topic names to use: default, realsense, d435, d455, d405, orbbec, zed, oak
    driver: "default"
    # colour images
    color_topic: "/camera/camera/color/image_raw"
    # depth images
    depth_topic: "/camera/camera/aligned_depth_to_color/image_raw"
    # the colour camera's calibration
    camera_info_topic: "/camera/camera/color/camera_info"
    # the TF frame of the outputs; without pose_topic or marker, TF places the head
    target_frame: ""
    # a TF frame that stands still; by default `odom` above the camera, or the root
    fixed_frame: ""
    # a name for the odometry's own frame, which nothing else may use
    odom_frame: "ego_odom"
    # put the palms on TF, and connect odom_frame to the camera there
    publish_tf: true
    # auto or cpu or cuda
    device: "auto"
    # a trained folder, or an authors' USST .pth, to use in place of shipped weights
    models: ""
    # features or open3d
    odometry: "features"
    # head poses to use in place of odometry: Odometry or Pose[WithCovariance]Stamped
    pose_topic: ""
    # x y z qx qy qz qw of the optical frame, in the frame that pose_topic tracks
    mount: "0 0 0 0 0 0 1"
    # in place of a camera, a headset's left palm: a TF frame, or a pose /topic
    left_palm: ""
    # the same for the right palm
    right_palm: ""
    # the TF frame of that headset's head, unless pose_topic gives it
    head_frame: ""
    # that head's axes: optical, ros, openxr
    axes: ""
    # how the camera is mounted, as seen from behind it: auto, upright, left_side, upside_down, right_side
    roll: "auto"
    # a YAML file that places a printed marker in the robot's frame
    marker: ""
    # a YAML file of boxes, spheres and capsules to watch
    zones: ""
    # learn the wearer from each forecast's outcome
    adapt: true
    # an .npz of what was learned: loaded at the start, saved as it learns
    profile: ""
    # configure and activate without a lifecycle manager
    autostart: true
    # warn when the camera's stamps disagree with this machine's clock
    check_clock: true

/**/ego_camera:
  ros__parameters:
    # pass JPEG colour and lossless PNG depth, as between machines
    compressed: false
    # which RealSense to open; empty takes the first
    serial: ""
    # pixels
    width: 640
    # pixels
    height: 480
    # frames per second
    fps: 30
    # a RealSense SDK recording to play in place of a camera
    playback: ""
