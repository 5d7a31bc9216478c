# Where the sheet from `ego-forecast marker` lies. Its origin is the black square's centre: x right, y up the page.
format_version: 1
frame: base_link
dictionary: DICT_APRILTAG_36h11
id: 0
size_m: 0.15
position_m: [0.5, 0.0, 0.0]
rpy_deg: [0, 0, 90]
