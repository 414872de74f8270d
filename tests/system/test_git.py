from vuleval.system.git.repository import Repository


def test_missing_and_damaged_blobs_leave_the_others_in_their_places(project):
    texts = [f"int n = {n};\n".encode() * (1 + 9000 * (n == 30)) for n in range(40)]
    project.commit({f"{n:02}.c": text for n, text in enumerate(texts)})
    with Repository(project.path) as repository:
        blobs = list(repository.files("HEAD").values())
        loose = [project.path / ".git/objects" / blob[:2] / blob[2:] for blob in blobs]
        half = loose[30].read_bytes()[:100]
        for at in (3, 17, 30):
            loose[at].unlink()
        loose[17].write_bytes(b"junk")
        loose[30].write_bytes(half)
        expected = [None if at in (3, 17, 30) else text for at, text in enumerate(texts)]
        assert list(repository.read_all(blobs)) == expected
