# The cart-pole through ros_gz_bridge. Tried against a simulated drive, not that bridge.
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
    drive: {output: per_joint, command_topic: "{joint}/cmd_force"}  # it bridges no arrays
    simulation: {start: [0.0, 3.14]}
