"""What goes on each output topic. The node and `ego-forecast run` share it, so it imports no ROS."""
