from .strategies.experts import ExpertStatus, expert_notices

__all__ = ["ExpertStatus", "expert_notices"]
