# The wearer as an obstacle in Nav2 (Jazzy). Merge this into your own parameter file; docs/cell.md explains it.
collision_monitor:
  ros__parameters:
    polygons: ["around_robot"]
    around_robot:
      type: "circle"
      radius: 0.6
      action_type: "stop"
      min_points: 1
    observation_sources: ["scan", "wearer"]
    scan:
      type: "scan"
      topic: "scan"
    wearer:
      type: "pointcloud"
      topic: "/ego_forecast/occupancy"
      # The cloud has no legs, and the default of 0.5 m would drop all of it.
      min_height: 0.0
      max_height: 2.5
      # The cloud falls silent when the wearer is lost. The robot then stops, unless this is 0.
      source_timeout: 0.5

local_costmap:
  local_costmap:
    ros__parameters:
      plugins: ["obstacle_layer", "inflation_layer"]
      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        max_obstacle_height: 2.5
        # The cloud only marks. The scan's rays, in the same layer, clear the cells that the wearer has left.
        observation_sources: scan wearer
        scan:
          topic: /scan
          data_type: "LaserScan"
          marking: true
          clearing: true
          max_obstacle_height: 2.0
        wearer:
          topic: /ego_forecast/occupancy
          data_type: "PointCloud2"
          marking: true
          clearing: false
          max_obstacle_height: 2.5
          # Ranges are measured from here. From the origin of `odom` or `map`, the wearer may be out of range.
          sensor_frame: base_link
          obstacle_max_range: 10.0
          # In seconds. After a longer silence the costmap is not current, and the controller waits.
          expected_update_rate: 0.5
