"""Problems: one row for one cause, however many runs it shows in."""
