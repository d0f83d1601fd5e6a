"""How values cross the boundary. Both sides run this code."""
