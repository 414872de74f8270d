import pytest

from tests.linking import link

HEADER = """\
namespace img {
class Base { public: int size() { return 0; }
  int inherited() { return 1; }
  virtual int draw() = 0; };
class Pool : public Base { public: Pool(int n);
  Pool(int n, int m);
  int take(int n, int extra = 0);
  int take(int a, int b, int c);
  static int make();
  int at(int i) { return i; }
  int at(long i) { return 0; }
  int draw() { return 2; } };
class File { public: int take(int n) { return n; }
  int only_here() { return 3; } };
int helper(int n, int extra = 0);
}
"""
SOURCE = """\
#include "pool.h"
using namespace img;
Pool::Pool(int n) { }
Pool::Pool(int n, int m) { }
int Pool::take(int n, int extra) { return n; }
int Pool::take(int a, int b, int c) { return a; }
int Pool::make() { return 0; }
namespace img { int helper(int n, int extra) { return n; } }
namespace snd { int helper(int n) { return n; } }
int take(int n) { return n; }
"""


def graph(user):
    return link({"pool.h": HEADER, "pool.cpp": SOURCE, "user.cpp": f'#include "pool.h"\n{user}\n'})


@pytest.mark.parametrize(
    ("parameters", "body", "expected"),
    [
        ("img::Pool &p", "p.take(1);", {"pool.cpp:5"}),
        ("img::Pool *p", "p->take(1, 2, 3);", {"pool.cpp:6"}),
        ("const img::File &f", "f.take(1);", {"pool.h:13"}),
        ("std::unique_ptr<img::File> f", "f->take(1);", {"pool.h:13"}),
        ("img::Pool &p", "p.inherited();", {"pool.h:3"}),
        ("img::Pool &p", "p.draw();", {"pool.h:12"}),
        ("img::Pool &p", "p.at(1);", {"pool.h:10"}),
        ("", "img::Pool::make();", {"pool.cpp:7"}),
        ("", "img::Pool p(1);", {"pool.cpp:3"}),
        ("", "new img::Pool(1, 2);", {"pool.cpp:4"}),
        ("", "img::helper(1);", {"pool.cpp:8"}),
        ("", "snd::helper(1);", {"pool.cpp:9"}),
        ("", "take(1);", {"pool.cpp:10"}),
        ("", "std::take(1);", set()),
        ("", "find().only_here();", {"pool.h:14"}),
        ("std::vector<int> &v", "v.size();", set()),
    ],
)
def test_calls_from_a_free_function(parameters, body, expected):
    found = graph(f"void user({parameters}) {{ {body} }}")
    assert (found.callees["user"], found.unresolved["user"]) == (expected, set())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("take(1);", {"pool.cpp:5"}),
        ("this->take(1);", {"pool.cpp:5"}),
        ("::take(1);", {"pool.cpp:10"}),
        ("inherited();", {"pool.h:3"}),
        ("Base::size();", {"pool.h:2"}),
        ("file_->take(1);", {"pool.h:13"}),
        ("helper(1);", {"pool.cpp:8"}),
    ],
)
def test_calls_from_a_method(body, expected):
    found = graph(f"namespace img {{ struct Big : Pool {{ File *file_; void user() {{ {body} }} }}; }}")
    assert found.callees["img::Big::user"] == expected


@pytest.mark.parametrize(
    ("parameters", "body", "name"),
    [
        ("img::Pool &p", "p.at(find());", "at"),
        ("img::Base &b", "b.draw();", "draw"),
        ("", "find().take(1);", "take"),
        ("", "find().size();", "size"),
        ("", "find().draw();", "draw"),
        ("QString &text", "text.only_here();", "only_here"),
    ],
)
def test_what_only_types_could_decide_is_unresolved(parameters, body, name):
    found = graph(f"void user({parameters}) {{ {body} }}")
    assert (found.callees["user"], found.unresolved["user"]) == (set(), {name})


def test_a_using_directive_opens_one_namespace():
    assert graph("using namespace snd;\nvoid user() { helper(1); }").callees["user"] == {"pool.cpp:9"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("using Doc = img::File;\nvoid user(Doc &d) { d.take(1); }", "pool.h:13"),
        ("typedef std::shared_ptr<img::File> Handle;\nvoid user(Handle h) { h->take(1); }", "pool.h:13"),
        ("namespace i = img;\nusing File = i::File;\nvoid user(File &f) { f.take(1); }", "pool.h:13"),
        ("namespace audio = snd;\nvoid user() { audio::helper(1); }", "pool.cpp:9"),
        ("struct Impl { img::Pool *pool; };\nvoid user(Impl &impl) { impl.pool->take(1); }", "pool.cpp:5"),
    ],
)
def test_aliases_and_chains_of_fields(source, expected):
    assert graph(source).callees["user"] == {expected}


def test_a_copy_is_not_taken_for_another_constructor():
    source = "struct Box { Box(int n) { }\n  Box *clone() { return new Box(*this); } };\n"
    assert link({"a.cpp": source}).callees["Box::clone"] == set()


def test_an_unnamed_namespace_belongs_to_its_file():
    local = "namespace { int step() { return 1; } }\n"
    found = link({"a.cpp": local + "int user() { return step(); }\n", "b.cpp": local})
    assert found.callees["user"] == {"a.cpp:1"}


def test_classes_of_one_name_in_two_programs():
    files = {}
    for side in ("a", "b"):
        files[f"{side}/job.h"] = "class Job { public: void run(); };\n"
        files[f"{side}/job.cpp"] = '#include "job.h"\nvoid Job::run() { }\n'
    files["user.cpp"] = '#include "b/job.h"\nvoid user(Job &job) { job.run(); }\n'
    assert link(files).callees["user"] == {"b/job.cpp:2"}


def test_a_c_header_wrapped_in_a_namespace():
    files = {"core.h": "int load(int);\n", "core.c": '#include "core.h"\nint load(int n) { return n; }\n'}
    user = 'namespace Core {\n#include "core.h"\n}\nint user() { return Core::load(1); }\n'
    assert link(files | {"user.cpp": user}).callees["user"] == {"core.c:2"}


def test_a_header_that_shows_no_cpp_of_its_own():
    files = {"pool.h": HEADER, "pool.cpp": SOURCE, "few.h": '#include "pool.h"\ninline int user() { Pool(1, 2); }\n'}
    assert link(files).callees["user"] == {"pool.cpp:4"}


def test_c_and_cpp_call_each_other():
    files = {"a.c": "int in_c(void) { return in_cpp(); }\n", "b.cpp": 'extern "C" int in_cpp() { return in_c(); }\n'}
    assert link(files).callees == {"in_c": {"b.cpp:1"}, "in_cpp": {"a.c:1"}}
