# The links of the simulated arm in cell.launch.py. Each zone moves with its TF frame.
format_version: 1
frame: base_link
zones:
  - name: tool
    frame: tool0
    position_m: [0, 0, 0]
    radius_m: 0.05
  # A capsule lies along its own z and is centred on its position, like a URDF cylinder.
  - name: forearm
    frame: forearm_link
    position_m: [0, 0, 0.2]
    radius_m: 0.04
    length_m: 0.4
  - name: upper arm
    frame: upper_arm_link
    position_m: [0, 0, 0.2]
    radius_m: 0.04
    length_m: 0.4
