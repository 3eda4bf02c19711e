"""The built-in images that `make test` does not build, and their languages."""
import pytest

from support.command import python, shell
from support.marks import slow
from support.sandbox import create, succeed  # noqa: F401

pytestmark = [slow, pytest.mark.every_level, pytest.mark.hang_guard(1800)]

PATIENT = ["--timeout", "10m", "--compile-timeout", "10m"]
SOURCES = {
    "java": """package my.app; /* public class Decoy */ class Part { static String text = "é"; }
        public final class Greeter { public static void main(String[] words) {
            System.out.println(Part.text + words[0]); } }""",
    "go": """package main
        import ("fmt"; "net/http"; "os")
        func main() { _ = http.StatusOK; fmt.Println("é" + os.Args[1]) }""",
    "rust": """fn main() { let word = std::env::args().nth(1).unwrap(); println!("é{word}"); }""",
}


@pytest.mark.parametrize("lang", SOURCES)
def test_a_compiled_language_works_whatever_its_file_is_called(
        mayfly, create, tmp_path, lang):  # noqa: F811
    name = "_My file." + {"rust": "RS"}.get(lang, lang)
    (tmp_path / name).write_text(SOURCES[lang], "utf-8-sig", newline="\r\n")
    assert mayfly.output(PATIENT, name, "!") == "é!\n"
    box = create("--lang", lang, "--memory", "1G")
    code = ["--lang", lang, "-c", SOURCES[lang]]
    assert succeed(mayfly("exec", box.id, PATIENT, code, "?")) == "é?\n"
    assert box.sh("ls -A") == "out\n"
    mayfly.result(PATIENT, "--read-only", "--lang", lang, "-c", "wrong").expect("compile_error")


def test_go_compiles_nothing_of_the_standard_library(mayfly):
    result = mayfly.result(PATIENT, "--compile-arg=-v", "--lang", "go", "-c", SOURCES["go"], "!")
    assert result.expect("ok")["compile"]["stderr"] == "command-line-arguments\n"


def test_dev_has_its_tools(mayfly):
    assert mayfly.output(PATIENT, "--image", "dev", shell("""set -e
        git init -q .; echo 'int main() {}' >a.c; make -s a; ./a; rg -l main a.c
        for tool in pytest npm 'sed' 'find' 'awk'; do $tool --version >/dev/null; done
        echo "$(whoami) $HOME" """)) == "a.c\nuser /home/user\n"


@pytest.mark.differs_at("container", "gvisor", reason="no job gains privileges")
def test_sudo_needs_no_password_and_fails_under_read_only(mayfly):
    job = [PATIENT, "--image", "dev", "--", "sudo", "whoami"]
    assert mayfly.output(job) == "root\n"
    assert "no new privileges" in mayfly.result("--read-only", job).expect("failed")["stderr"]


def test_data_plots_a_table(mayfly, tmp_path):
    assert mayfly.output(PATIENT, "--image", "data", "--out", ".", python("""
import IPython, matplotlib.pyplot, pandas, scipy.linalg
table = pandas.DataFrame([[2, 0], [0, 3]])
table.plot().figure.savefig("out/plot.png")
print(scipy.linalg.det(table))""")) == "6.0\n"
    assert (tmp_path / "plot.png").read_bytes()[1:4] == b"PNG"
