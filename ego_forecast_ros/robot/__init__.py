"""Forecasts that a robot can act on: in its frame, on its clock, about its workspace."""
