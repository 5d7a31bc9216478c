# The wearer as an obstacle in MoveIt 2, which itself needs no change. docs/cell.md explains it.
#   ros2 launch ego_forecast live.launch.py params_file:=moveit.yaml
/**/ego_forecast:
  ros__parameters:
    # MoveIt's planning frame. TF must join it to the camera; otherwise also set pose_topic or marker.
    target_frame: "base_link"
    # `collision_object` in move_group's namespace.
    moveit_topic: "/collision_object"
    look_ahead_s: 0.5
