"""A small tree in VulBench's layout, with each of its quirks, and the real archive."""

import json
import struct

import pytest

from tests.support import SHARED

ARCHIVE = SHARED / "data" / "vulbench.tar.gz"
needs_archive = pytest.mark.skipif(not ARCHIVE.exists(), reason="VulBench's data is not beside the checkout")

CAUSE = "The clerk trusts the length of the slip."
OVERFLOW = "void take(char *slip)\n{\n  char till[8];\n  strcpy(till, slip);\n}\n"
ECHO = "void echo(char *slip)\n{\n  printf(slip);\n}\n"
IDLE = "int idle(void)\n{\n  return 0;\n}\n"
ADDRESSES = {"take": ("0x700", "0x73f"), "echo": ("0x740", "0x77f"), "idle": ("0x780", "0x79f")}


def elf(wide=True, base=0, machine=62):
    """The headers of a program with one loaded segment. At base 0 it is position-independent."""
    ident, kind = b"\x7fELF" + bytes([1 + wide, 1, 1]) + bytes(9), 2 if base else 3
    if wide:
        header = struct.pack("<HHIQQQIHHHHHH", kind, machine, 1, base, 64, 0, 0, 64, 56, 1, 0, 0, 0)
        return ident + header + struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, 120, 120, 4096)
    header = struct.pack("<HHIIIIIHHHHHH", kind, machine, 1, base, 52, 0, 0, 52, 32, 1, 0, 0, 0)
    return ident + header + struct.pack("<8I", 1, 0, base, base, 84, 84, 5, 4096)


def plain(name, number=0):
    return f"int {name}(void) {{ return {number}; }}\n"


def _challenge(name, types, functions):
    facts = {"vulnerability_type": types, "root_cause": CAUSE}
    facts |= {"global_variables_ida": "int dword_10;", "global_variables_manual": "int coins;"}
    files = {"meta_data.json": facts, "full_context.c": f"/* {name} */\n{OVERFLOW}"}
    for function, code in functions.items():
        label = {"vulnerable": function != "idle"}
        files[f"functions/{function}/meta_data.json"] = label | {"address_range": ADDRESSES[function]}
        files[f"functions/{function}/decompile.c"] = code
        if function != "echo":
            files[f"reversed_functions/{function}/meta_data.json"] = label
            files[f"reversed_functions/{function}/decompile.c"] = code
    return {f"ctf/{name}/{path}": content for path, content in files.items()}


def _bug(name, kind, decompiled=True, **more):
    files = {"meta_data.json": {"vulnerability_type": [kind], "root_cause": ""}}
    files |= {"src_vulnerable.c": plain(name, 1), "src_fixed.c": plain(name, 2)}
    if decompiled:
        files |= {"decompile_vulnerable.c": plain(name, 3), "decompile_fixed.c": plain(name, 4)}
    files |= {f"{stem}.c": text for stem, text in more.items()}
    return {f"magma/{name}/{path}": content for path, content in files.items()}


def _entry(path, file, code, vulnerable, **facts):
    return {f"{path}/{file}": code, f"{path}/meta_data.json": {"vulnerable": vulnerable, **facts}}


def tree_files(executables=True):
    """By path, as `Project.commit` takes them."""
    both = ["Format-String-Vulnerability", "Buffer-Overflow"]
    files = _challenge("shop", both, {"take": OVERFLOW, "echo": ECHO, "idle": IDLE})
    files |= _challenge("bare", ["Use-After-Free"], {})
    files |= _bug("AAA1", "Integer-Overflow", context="#define WIDE 4\n", context_decompile="int wide;\n")
    files |= _bug("AAA2", "Memory-Leak", decompile_vulnerable="", decompile_fixed="")
    files |= _bug("AAA3", "Math-Error", decompiled=False)
    files |= _bug("AAA4", "Buffer-Overflow", decompile_fixed=plain("AAA4", 3))
    files |= _bug("AAA5", "Divede-by-Zero")
    for entry, vulnerable in (("md50", True), ("md52", False), ("aid1", False), ("aid3", False)):
        files |= _entry(f"magma/AAA5/bin_functions/{entry}", "code.c", plain(entry[:-1], int(entry[-1])), vulnerable)
    for path, code, vulnerable, types in (
        ("big-vul/Big-Vul_1_before", plain("b", 1), True, ["Race-Condition "]),
        ("big-vul/Big-Vul_1_after", plain("b", 2), False, []),
        ("big-vul/Big-Vul_2", plain("b", 3), False, []),
        ("devign/Devign_18951", plain("d", 1), True, []),
        ("devign/Devign_2", OVERFLOW, True, ["Buffer-Overflow"]),
        ("d2a/D2A_1", plain("e"), True, ["Integer-Overflow"]),
        ("d2a/D2A_2", plain("e"), False, ["Integer-Overflow"]),
    ):
        files |= _entry(path, "src.c", code, vulnerable, vulnerability_type=types)
    if executables:
        files |= {"ctf-raw-binary/shop": elf(), "ctf-raw-binary/bare/bare": elf(False, 0x8048000, 3)}
        files["ctf-raw-binary/bare/libbare.so"] = elf(False, 0, 3)
    return {f"data/{path}": json.dumps(item) if isinstance(item, dict) else item for path, item in files.items()}


def write_tree(folder, executables=True):
    for path, content in tree_files(executables).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def imported(workspace, executables=True):
    workspace("import", "vulbench", write_tree(workspace.path.parent / "VulBench", executables))
    return workspace


def by_key(workspace):
    """The functions table, by the benchmark's own name for each sample."""
    return workspace.table("functions").merge(workspace.table("origins")).set_index("key")
