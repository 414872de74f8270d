"""The scan task: does a method find a flaw in the whole tree, and fall silent there once it is fixed?

Equal scores are read in a seeded order that is the same in both trees, and intervals resample whole CVEs. A new
function that takes over a target's lines is a target of the fixed tree too. If a method fails only on a target, an
alarm that it raised before counts as still there. A finding on a line that two functions share lies in both, unless
the method judged just one. A fix that adds a function can push a target past the budget, which `net_recall@all` does
not reward. A tree that names its own CVE is counted under the table, as it may give the flaw away.
"""
