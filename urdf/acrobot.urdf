<?xml version="1.0"?>
<!-- Two rods with a motor at the elbow alone, upright at zero. -->
<robot name="acrobot">
  <link name="world"/>

  <joint name="shoulder" type="continuous">
    <parent link="world"/>
    <child link="upper"/>
    <origin xyz="0 0 1.2"/>
    <axis xyz="0 1 0"/>
    <limit effort="0" velocity="40"/>
    <dynamics damping="0.005"/>
  </joint>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 0.2"/>
      <mass value="0.8"/>
      <inertia ixx="0.01069" iyy="0.01069" izz="4e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="elbow" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 0.4"/>
    <axis xyz="0 1 0"/>
    <limit effort="8" velocity="40"/>
    <dynamics damping="0.005"/>
  </joint>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 0.3"/>
      <mass value="0.8"/>
      <inertia ixx="0.02402" iyy="0.02402" izz="4e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tip_mount" type="fixed">
    <parent link="lower"/>
    <child link="tip"/>
    <origin xyz="0 0 0.6"/>
  </joint>
  <link name="tip"/>
</robot>
