"""The scan task: does a method find a flaw in the whole tree, and fall silent there once it is fixed?"""
