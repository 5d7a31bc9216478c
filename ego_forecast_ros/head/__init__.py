"""The head's pose, from odometry, a printed marker or an external tracker."""
