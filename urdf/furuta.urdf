<?xml version="1.0"?>
<!-- A driven arm that turns about the vertical, and a free pole at its end, upright at zero. -->
<robot name="furuta">
  <link name="world"/>

  <joint name="turntable" type="continuous">
    <parent link="world"/>
    <child link="arm"/>
    <origin xyz="0 0 0.5"/>
    <axis xyz="0 0 1"/>
    <limit effort="1" velocity="40"/>
    <dynamics damping="0.002"/>
  </joint>
  <link name="arm">
    <inertial>
      <origin xyz="0.125 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="1.5e-05" iyy="0.00157" izz="0.00157" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="pole" type="continuous">
    <parent link="arm"/>
    <child link="rod"/>
    <origin xyz="0.25 0 0"/>
    <axis xyz="1 0 0"/>
    <limit effort="0" velocity="60"/>
    <dynamics damping="0.0002"/>
  </joint>
  <link name="rod">
    <inertial>
      <origin xyz="0 0 0.175"/>
      <mass value="0.1"/>
      <inertia ixx="0.001023" iyy="0.001023" izz="5e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tip_mount" type="fixed">
    <parent link="rod"/>
    <child link="tip"/>
    <origin xyz="0 0 0.35"/>
  </joint>
  <link name="tip"/>
</robot>
