"""Reading runs, packets and figures. Nothing here writes."""
