# The ros2_control side of fr3.yaml. Read against franka_ros2 3.4.0, and never run on the robot.
#   ros2 launch franka_bringup franka.launch.py robot_type:=fr3 robot_ip:=ADDRESS controllers_yaml:=THIS
#   ros2 run controller_manager spawner hold_controller --inactive
#   ros2 run controller_manager spawner effort_controller --inactive
/**:
  controller_manager:
    ros__parameters:
      update_rate: 1000
      thread_priority: 98
      overruns: {manage: false, print_warnings: false}  # the robot paces the loop
      joint_state_broadcaster:
        type: joint_state_broadcaster/JointStateBroadcaster
      franka_robot_state_broadcaster:
        type: franka_robot_state_broadcaster/FrankaRobotStateBroadcaster
      effort_controller:
        type: forward_command_controller/ForwardCommandController
      hold_controller:
        type: joint_trajectory_controller/JointTrajectoryController

  effort_controller:
    ros__parameters:
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      interface_name: effort

  # Holds the pose in which it is started. On effort too, so the robot need not change its mode.
  hold_controller:
    ros__parameters:
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      command_interfaces: [effort]
      state_interfaces: [position, velocity]
      gains:
        fr3_joint1: {p: 300.0, d: 20.0}
        fr3_joint2: {p: 300.0, d: 20.0}
        fr3_joint3: {p: 300.0, d: 20.0}
        fr3_joint4: {p: 300.0, d: 20.0}
        fr3_joint5: {p: 100.0, d: 7.0}
        fr3_joint6: {p: 75.0, d: 7.0}
        fr3_joint7: {p: 25.0, d: 3.0}
