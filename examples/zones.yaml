format_version: 1
frame: base_link
zones:
  - name: fixture
    position_m: [0.4, 0.0, 0.1]
    size_m: [0.3, 0.4, 0.2]
    rpy_deg: [0, 0, 15]
  - name: tool
    position_m: [0.3, 0.35, 0.3]
    radius_m: 0.12
