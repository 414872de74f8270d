"""Resolves calls to definitions, for both engines. Every `#if` branch but `#if 0` counts.

- An include means the file beside the includer, or else the nearest whose path ends as written. A system header's
  name matches only a file beside the includer.
- Macros are expanded if the file sees them through its includes, by each of their definitions. A call inside one
  counts where the macro is used. One that takes over 2,000 steps is unresolved, with 0 definitions.
- What one use of a macro defines outside any function counts as one function, as `generated` and `neighbours` say.
  A `.def` file is read only for such uses.
- A `static` or inline function is sought in the caller's file, then in those it includes, then in its includers.
- A call to a function in several `#if` branches goes to each variant that takes that many arguments. Files that are
  named for operating systems count as such branches, and so do the C sources of one folder that a file includes.
- Among several programs in one tree, prefer a definition that takes that many arguments, is not in another file with
  `main`, shares a header with the caller, and is in the nearest folder. A single definition that may be unrelated,
  such as a port of `getopt` in another folder, stays unresolved.
- A name of the C library is linked only within the caller's unit, or to a file in its folder without `main`.
  For `error`, `warn` and their like, a header in common is enough.
- A header's static stub and the public function of a file that includes that header are variants too.
- In C++, `values` gives each object and argument a type, as far as declarations tell it, and `overloads` drops the
  functions that cannot win. A call that depends on a template's parameter goes to all that it means in the
  `instances` that the project's own calls ask for. With none, it is unresolved.
- A constructor is a callee of `new T(x)`, `T t(x)` and `T(x)`, and a loop over a range calls `begin` and `end`.
  A method of an object of unknown type is linked only if one class in view has it, and the standard library has no
  common method of that name.
- A constraint is evaluated if `traits` knows all its parts. Otherwise its template never beats another overload.
- These can still give a wrong callee: an overload or a method that only another library's header declares, a
  `using namespace` below the call, a prototype inside a function, `volatile`, and what a lambda has copied.
- A virtual call is unresolved if a class of the project that derives from the object's overrides the method.
- The search for callers misses one that pastes a macro's whole name together from its own arguments.
- `graph` covers tests, fuzzers and examples, but never links other code to them.
"""
