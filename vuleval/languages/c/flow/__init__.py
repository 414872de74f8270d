"""Control flow, control dependence and reaching definitions of one function, from its text alone.

The nodes are the head, and each line where a statement, a test or a label starts. Control dependence is by
post-dominators, and an endless loop is taken to be able to end at its head. The impossible edge of `while (1)` and
`do ... while (0)` is left out. `exit`, `abort` and `longjmp` end the function. In a `try`, each statement with a
call may lead to each handler. `NAME(...) { ... }` is a loop if the name suggests one, and otherwise an `if`.

Macros are not expanded, so a jump inside one is not seen. Aliases are not followed: passing a pointer or a
reference, or calling a method, is only a use. A lambda is part of its statement.

A function has no graph if its brackets do not balance, its statements cannot be read, macros hide its cases, a loop
that it breaks from or a label that it jumps to, or a jump is inside an expression. Nor has one with over 10,000
statements, 500,000 dependences or 120 levels of nesting.
"""
