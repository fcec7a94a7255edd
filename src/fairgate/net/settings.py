from fairgate.net import Headers, Url

__all__ = ["Headers", "Url"]
