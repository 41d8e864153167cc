"""Figures, reports and notebook displays. All of them read only the trace."""
