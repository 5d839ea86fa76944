"""What each kind of job computes. A scheduler sees only the JobDef that a kind gives it."""
