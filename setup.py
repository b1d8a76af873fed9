from glob import glob

from setuptools import find_packages, setup

PACKAGE = "lqbr_control"
MESSAGES = ["sensor", "std", "trajectory", "geometry", "diagnostic"]
# These wheels end at Python 3.13. On a robot, they all come from the ROS install instead.
ROS = ["ros-rclpy[fastrtps]", "ros-std-srvs", *(f"ros-{name}-msgs" for name in MESSAGES)]
SHARED = ["config", "config/ros2_control", "launch", "urdf"]

distribution = setup(
    name=PACKAGE,
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed", "cli/page/*.css", "cli/page/*.js"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *((f"share/{PACKAGE}/{name}", glob(f"{name}/*.*")) for name in SHARED),
    ],
    # Numba, llvmlite and xacro have upper bounds because we use some of their private names.
    install_requires=[
        "casadi>=3.6.5",
        "llvmlite>=0.44,<0.51",
        "mujoco>=3.2",
        "numba>=0.61,<0.69",
        "numpy>=1.26",
        "pin>=3",
        "platformdirs>=2.5",
        "pyyaml>=6",
        "rosbags>=0.10",
        "rich>=13",
        "scipy>=1.11",
        "xacro>=1.13,<2.3",
    ],
    extras_require={
        "ros": [f"{name}; python_version < '3.14'" for name in ROS],
        "test": ["pytest"],  # which tells colcon how to run the tests
    },
    entry_points={
        "console_scripts": [
            "lqbr = lqbr_control.cli.main:main",
            "policy_server = lqbr_control.ros.main:policy_server",
            "control_loop = lqbr_control.ros.main:control_loop",
            "controller = lqbr_control.ros.main:controller",
            "state_estimator = lqbr_control.ros.main:state_estimator",
            "watchdog = lqbr_control.ros.main:watchdog",
            "plant = lqbr_control.ros.main:plant",
        ],
    },
)
# colcon parses the repr of every attribute, which fails on the object made from pyproject.toml.
for holder in (distribution, distribution.metadata):
    holder.python_requires = str(holder.python_requires)
