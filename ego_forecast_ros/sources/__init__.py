"""Everything that yields frames: bags, videos, RGB-D folders and RealSense cameras."""
