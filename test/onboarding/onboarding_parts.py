"""Small URDFs, assembled from parts."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIMIT = '<limit lower="-2" upper="2" effort="20" velocity="3"/>'
INERTIA = '<inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/>'
INERTIAL = f'<inertial><origin xyz="0 0 0.15"/><mass value="1.5"/>{INERTIA}</inertial>'
XACRO = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'


def limb(name, parent, kind="revolute", limit=LIMIT, inertial=INERTIAL, axis="0 1 0"):
    """The joint `name`, and its link `name`_link."""
    return f"""
  <link name="{name}_link">{inertial}</link>
  <joint name="{name}" type="{kind}">
    <parent link="{parent}"/><child link="{name}_link"/>
    <origin xyz="0 0 0.3"/><axis xyz="{axis}"/>{limit}
  </joint>"""


def robot(*parts, attributes=""):
    return f'<robot name="test" {attributes}><link name="base"/>{"".join(parts)}\n</robot>\n'


def arm(*more, **elbow):
    return robot(limb("shoulder", "base"), limb("elbow", "shoulder_link", **elbow), *more)
