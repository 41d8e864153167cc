"""Experiments: arms that share each seed's faults, and what their differences show."""
