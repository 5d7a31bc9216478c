"""Settings for a process of our own, which the library leaves alone in anyone else's."""

import logging

import cv2


def configure_process() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    cv2.setNumThreads(1)  # its pool only adds waiting on images this small
