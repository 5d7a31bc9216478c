"""Read and build ROS messages without importing ROS. The nodes and the bag files share this code."""
