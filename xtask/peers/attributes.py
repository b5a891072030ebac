"""The attributes that the cases have."""

GROUPS = 32
EPSILON = 1e-5
RMS_EPSILON = 1e-6
CAP = 30.0
