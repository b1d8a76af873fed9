# The ros2_control side of ur.yaml and ur_position.yaml. Read against ur_robot_driver's Jazzy branch
# of July 2026, and never run on the robot. Torque control needs PolyScope 5.25.1 or 10.12.1.
# That driver already loads these controllers, so start it as usual: arming switches them.
# For a controllers_file of your own, these are the entries that matter.
controller_manager:
  ros__parameters:
    update_rate: 500
    forward_effort_controller:
      type: forward_command_controller/ForwardCommandController
    forward_position_controller:
      type: forward_command_controller/ForwardCommandController
    scaled_joint_trajectory_controller:
      type: ur_controllers/ScaledJointTrajectoryController

forward_effort_controller:
  ros__parameters:
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint,
             wrist_1_joint, wrist_2_joint, wrist_3_joint]
    interface_name: effort

forward_position_controller:
  ros__parameters:
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint,
             wrist_1_joint, wrist_2_joint, wrist_3_joint]
    interface_name: position

scaled_joint_trajectory_controller:
  ros__parameters:
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint,
             wrist_1_joint, wrist_2_joint, wrist_3_joint]
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    speed_scaling_interface_name: speed_scaling/speed_scaling_factor
