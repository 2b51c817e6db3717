from tests.support.policy_fixtures import box, guarded_sandbox, world

__all__ = ["box", "guarded_sandbox", "world"]
