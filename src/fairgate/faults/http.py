from fairgate.model.errors import Refused

__all__ = ["Refused"]
