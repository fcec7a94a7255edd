"""One module for each framework, with `take_turn` and `to_record`."""
