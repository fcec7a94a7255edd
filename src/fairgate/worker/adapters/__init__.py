"""Each framework has a module here, with `take_turn` and `to_record`."""
