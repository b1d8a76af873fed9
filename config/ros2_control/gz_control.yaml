# The cart-pole under gz_ros2_control. Tried against a simulated drive, not that plugin.
/**:
  ros__parameters:
    use_sim_time: true
    robot:
      urdf: ../../urdf/cartpole.urdf
      joints: [slider, pole]
      actuated: [slider]
      adds_gravity: false
    cost: {position: [10.0, 50.0], velocity: 0.1, effort: 0.01}
    mpc: {horizon: 50, dt: 0.02, rate: 200}
    drive: {command_topic: effort_controller/commands, forward_controller: effort_controller}
    simulation: {start: [0.0, 3.14]}
