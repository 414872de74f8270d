"""Small projects for the scan task, and ways to read its runs."""

import pandas as pd

CHECK = "    if (n > 8) return;\n"


def function(name, lines=6, flawed=False, mended=False):
    """Of exactly so many lines before it is mended."""
    body = ["    strcpy(to, from);\n"] * flawed + [f"    n += {name}_{at};\n" for at in range(lines)]
    return f"void {name}(int n)\n{{\n{CHECK * mended}{''.join(body[: lines - 3])}}}\n"


def flawed_project(workspace, project, fixes=6, others=2, cwes=("CWE-787",)):
    """Each file has one flaw, and each fix mends one. Gives the commits."""

    def text(file, mended):
        safe = "".join(function(f"safe{file}_{at}", 5 + at) for at in range(others))
        return safe + function(f"flaw{file}", 6, True, mended)

    project.commit({f"src/{file}.c": text(file, False) for file in range(fixes)} | {"README": "Read me.\n"})
    commits = [project.commit({f"src/{file}.c": text(file, True)}, "Fix an overflow") for file in range(fixes)]
    rows = [(commit, f"CVE-2020-{1000 + at}", cwes[at % len(cwes)]) for at, commit in enumerate(commits)]
    workspace.collect(project, *rows)
    return commits


def scan(workspace, method, *options):
    """The run's folder, and its scores by metric and by (group, metric)."""
    split = () if "--split" in options else ("--split", "none")
    rows = workspace("run", "--task", "scan", "-m", method, *split, *options, "--json").json
    scores = {(row["group"], row["metric"]): row for row in rows}
    return workspace.results / "runs" / rows[0]["run"], scores | {
        key[1]: row for key, row in scores.items() if key[0] == "all"
    }


def values(scores, *metrics):
    return tuple(scores[metric]["value"] for metric in metrics)


def table(run, name):
    return pd.read_parquet(run / f"{name}.parquet")
