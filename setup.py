"""Both builds: colcon's and pip's."""

from glob import glob
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "ego_forecast"
MANIFEST = ElementTree.parse("package.xml")
NODES = ("arm", "camera", "cell", "forecaster", "player", "recorder", "rviz")
TORCH = "torch>=2.5"

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=" AND ".join(element.text for element in MANIFEST.findall("license")),
    python_requires=">=3.10",  # a node runs in its ROS's own Python, and Humble's is 3.10
    packages=[*find_packages(include=["ego_forecast_ros*"]), "ego_forecast_ros.models"],
    package_dir={"ego_forecast_ros.models": "models"},
    package_data={"": ["*.cu", "*.json", "*.md", "*.npz", "*.onnx", "*.xml", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml", *glob("ego_forecast_ros/nodes/*.xml")]),
        # Naming a file in models/ also makes `colcon build --symlink-install` create that folder, which it must find.
        (f"share/{NAME}/models", ["models/README.md"]),
        (f"share/{NAME}/launch", glob("launch/*.*")),
        (f"share/{NAME}/examples", glob("examples/*.*")),
    ],
    install_requires=[
        "av>=14",
        "backports.zstd; python_version < '3.14'",
        "h5py>=3.6",
        "lz4",
        "mcap>=1.2",
        "numpy>=1.26",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.9",
        "rosbags>=0.11.9",
        "ruamel.yaml",
        "tqdm",
        "pyrealsense2>=2.55; sys_platform == 'linux' and platform_machine == 'x86_64'",
        # On ARM there are wheels only for some Pythons, among them those of Humble and of Jazzy.
        "pyrealsense2; sys_platform == 'linux' and platform_machine == 'aarch64' and python_version in '3.10 3.12'",
    ],
    extras_require={
        "cuda": [TORCH, "cupy-cuda13x<15", "onnx"],
        "cuda12": [TORCH, "cupy-cuda12x<15", "onnx"],  # beside a torch for CUDA 12 that is already installed
        "train": [TORCH, "huggingface_hub", "onnx", "safetensors", "tensorboard", "transformers>=4.56"],
        "cluster": ["distributed>=2024.1"],
        "open3d": [
            "open3d-cpu>=0.18; sys_platform == 'linux' and platform_machine == 'x86_64'",
            "open3d>=0.18; sys_platform != 'linux' or platform_machine != 'x86_64'",
        ],
    },
    entry_points={
        "console_scripts": [
            "ego-forecast = ego_forecast_ros.cli.start:cli",
            *(f"ego_{node} = ego_forecast_ros.cli.start:{node}" for node in NODES),
        ]
    },
)
