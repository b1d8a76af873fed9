<?xml version="1.0"?>
<!-- The cart-pole with Gazebo's plugins: for gz_ros2_control, or with bridge:=true for
     ros_gz_bridge. Read against their source, and not run with either. -->
<robot name="cartpole" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="bridge" default="false"/>
  <xacro:include filename="../../urdf/cartpole.urdf"/>

  <xacro:if value="$(arg bridge)">
    <gazebo>
      <plugin filename="gz-sim-joint-state-publisher-system"
              name="gz::sim::systems::JointStatePublisher">
        <topic>/model/cartpole/joint_state</topic>
      </plugin>
      <plugin filename="gz-sim-apply-joint-force-system" name="gz::sim::systems::ApplyJointForce">
        <joint_name>slider</joint_name>
      </plugin>
    </gazebo>
  </xacro:if>

  <xacro:unless value="$(arg bridge)">
    <ros2_control name="cartpole" type="system">
      <hardware><plugin>gz_ros2_control/GazeboSimSystem</plugin></hardware>
      <joint name="slider">
        <command_interface name="effort"/>
        <state_interface name="position"/>
        <state_interface name="velocity"/>
      </joint>
      <!-- With a command interface, the plugin would hold the pole still. -->
      <joint name="pole">
        <state_interface name="position"/>
        <state_interface name="velocity"/>
      </joint>
    </ros2_control>
    <gazebo>
      <plugin filename="gz_ros2_control-system" name="gz_ros2_control::GazeboSimROS2ControlPlugin">
        <parameters>$(find lqbr_control)/config/ros2_control/gz_control_controllers.yaml</parameters>
      </plugin>
    </gazebo>
  </xacro:unless>
</robot>
