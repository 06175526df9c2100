"""The frames of the three socket protocols."""
