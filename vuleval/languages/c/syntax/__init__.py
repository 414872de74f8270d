"""The builtin engine.

It needs no build, headers or preprocessor. `tree-sitter` is another spelling of its name, and the one that keys,
`dataset.json` and lock files hold, so that every release reads them alike.

1. A lexical pass follows namespaces, classes and `#if` branches, and finds each definition's span, name and
   parameters. A span runs from the first token of the declaration to the closing brace, and no two overlap.
2. Each body is repaired: comments, directives, `#if 0` and the braces of branches that would not balance go.
3. tree-sitter reads the repaired body for calls, local declarations and the types of objects.
4. Any `name(` that the tree does not account for is a call, so a syntax error hides none.

A lambda or a local class is part of the function around it. A function in several `#if` branches is one definition
each, and several heads for one body are one. `int PREFIX(scan)(int n)` is named `PREFIX(scan)`. A `.h` file is C
until a class, namespace, template or qualified name shows outside `#ifdef __cplusplus`.

No macro is expanded here, so a namespace that a macro opens is not part of a name. A macro statement without a
semicolon is told from an attribute by convention, and a wrong guess moves the start of a span by that macro. What
cannot be read is recorded as an unparsed span, and reading goes on after it.

tree-sitter gets 4 KB of a body at a time, and a longer statement's calls are found by spelling. Time is then linear
in a file's size, but the worst junk found still costs 1.6 s for each 4 KB. The engine remembers about 200 MB of
chunks and bodies, so a file's next version costs little more than its changed functions.
"""
