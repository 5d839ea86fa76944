from .strategies.classes import Classes

class_parallel_problems = Classes().problems
