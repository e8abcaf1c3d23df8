import json


def test_explain_shows_the_winner_and_what_it_overrode(run, files):
    argv = files({"10.conf": "maxPods: 20", "20.conf": "\nmaxPods: 30"}, config="maxPods: 10")
    assert run("explain", "maxPods", *argv, "--max-pods", "40")[1].splitlines() == [
        "maxPods = 40  (--max-pods)",
        "    overrode 30  (d/20.conf:4)",
        "    overrode 20  (d/10.conf:3)",
        "    overrode 10  (config.yaml:3)",
        "    overrode 110  (default)",
    ]


def test_explain_follows_a_map_key_by_key(run, files):
    argv = files("kubeReserved: {cpu: null, pid: '5'}", config="kubeReserved: {cpu: 1m, memory: 1Mi}")
    assert run("explain", *argv, "kubeReserved")[1].splitlines() == [
        "kubeReserved.cpu is not set  (default; deleted by null at d/10.conf:3)",
        "    overrode 1m  (config.yaml:3)",
        "kubeReserved.memory = 1Mi  (config.yaml:3)",
        "kubeReserved.pid = 5  (d/10.conf:3)",
    ]
    assert run("explain", "kubeReserved.memory", *argv, "--kube-reserved=cpu=2")[1].splitlines() == [
        "kubeReserved.memory is not set  (--kube-reserved; kubeReserved was replaced whole)",
        "    overrode 1Mi  (config.yaml:3)",
    ]


def test_explain_as_json(run, files):
    (entry,) = json.loads(run("explain", "max-pods", "-o", "json", *files("maxPods: 0"))[1])["fields"]
    assert entry == {
        "field": "maxPods",
        "value": 110,
        "origin": "default",
        "note": "zero in a file means the default",
        "overrode": [{"value": 0, "origin": "d/10.conf:3"}],
        "actedOn": True,
        "reloads": True,
    }


def test_explain_suggests_a_field(run):
    status, _, err = run("explain", "maxPod")
    assert status == 2
    assert "Did you mean maxPods?" in err


def test_show_prints_results_and_warnings_apart(run, files):
    status, out, err = run("show", *files("maxPods: 7\nmaxPod: 8"))
    assert status == 0
    assert ["maxPods", "7"] in [line.split() for line in out.splitlines()]
    assert err.startswith("warning: d/10.conf:4: maxPod")


def test_check_lists_files_and_chosen_values(run, files):
    status, out, _ = run("check", *files({"10.conf": "maxPods: 7", "README": ""}))
    assert status == 0
    assert "  d/10.conf\n" in out
    assert "d/README: its name does not end in .conf" in out
    assert "maxPods = 7  (d/10.conf:3)" in out


def test_check_fails_on_warnings_only_when_strict(run, files):
    argv = files("maxPod: 7")
    assert run("check", *argv)[0] == 0
    status, out, _ = run("check", "--strict", "-o", "json", *argv)
    report = json.loads(out)
    assert (status, report["ok"], report["files"]) == (1, False, ["d/10.conf"])
    assert [(warning["field"], warning["line"]) for warning in report["warnings"]] == [("maxPod", 3)]


def test_check_reports_a_refusal_as_json(run, files):
    status, out, _ = run("check", "-o", "json", *files("maxPods: -1"))
    assert status == 1
    assert [(error["source"], error["field"]) for error in json.loads(out)["errors"]] == [
        ("d/10.conf", "maxPods")
    ]


def test_unknown_flag_fails_check_and_is_wrong_usage_elsewhere(run):
    assert (run("check", "--nope")[0], run("show", "--nope")[0]) == (1, 2)


def test_a_comment_above_json_is_named(run, tmp_path):
    (config := tmp_path / "config.json").write_text('// generated\n{"kind":"KubeletConfiguration"}')
    assert ":1: neither JSON nor YAML has comments of this form" in run("check", f"--config={config}")[2]
