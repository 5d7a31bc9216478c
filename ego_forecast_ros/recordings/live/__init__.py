"""Cameras and streams that run in real time, without ROS."""
