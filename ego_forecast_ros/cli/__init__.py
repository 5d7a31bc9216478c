"""The `ego-forecast` command. It needs no ROS."""
