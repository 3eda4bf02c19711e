#include "guest/runners/python/interpreter.h"

#include <signal.h>
#include <unistd.h>

#include "guest/protocol/embed.h"
#include "guest/runners/python/calls.h"
#include "guest/runners/python/heap.h"
#include "guest/runners/python/preimport.h"

/* Python's exit code when it cannot flush its standard streams. */
#define FLUSH_FAILED 120

EMBED_FILE(support_source, "guest/runners/python/support.py");

static PyObject *usual_hook;

static PyObject *support(const struct interpreter *interpreter, const char *name)
{
    return PyDict_GetItemString(interpreter->support, name);
}

bool interpreter_start(struct interpreter *interpreter, int argc, char **argv)
{
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    if (PyStatus_Exception(PyConfig_SetBytesArgv(&config, argc, argv)) ||
        PyStatus_Exception(Py_InitializeFromConfig(&config)))
        return false;
    PyConfig_Clear(&config);
    calls_prepare();
    Py_IncRef(usual_hook = PySys_GetObject("__excepthook__"));
    interpreter->support = run_in_new_namespace(support_source);
    return interpreter->support &&
           succeeded_or_printed(PyObject_CallFunction(support(interpreter, "preload"), NULL));
}

bool interpreter_warm_up(struct interpreter *interpreter, uint64_t *unused_bytes)
{
    if (!preimport_modules(unused_bytes) ||
        !succeeded_or_printed(PyObject_CallFunction(support(interpreter, "warm_up"), NULL)))
        return false;
    /* Takes the script's globals back out of the frozen objects, so that the collector sees them.
     */
    interpreter->globals = PyModule_GetDict(PyImport_AddModule("__main__"));
    PyObject_GC_UnTrack(interpreter->globals);
    PyObject_GC_Track(interpreter->globals);
    heap_close_holes();
    return true;
}

bool interpreter_adopt(const struct interpreter *interpreter, const struct runner_request *request,
                       const struct script *script)
{
    const struct handover *sizes = &request->handover;
    PyObject *arguments =
        PyUnicode_DecodeFSDefaultAndSize(request->texts, sizes->argument_bytes - 1);
    PyObject *changed_environment =
        PyBytes_FromStringAndSize(request->texts + sizes->argument_bytes,
                                  sizes->environment_changed ? sizes->variable_bytes : 0);
    return is_true(
        PyObject_CallFunction(support(interpreter, "adopt"), "NNNNi", arguments,
                              changed_environment, PyUnicode_DecodeFSDefault(script->path),
                              PyUnicode_DecodeFSDefault(script->folder), request->has_new_stdin));
}

/* Like Python after a script: whatever goes wrong here is ignored. */
static void flush_streams(void)
{
    const char *const names[] = {"stderr", "stdout"};
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        PyObject *stream = PySys_GetObject(names[i]);
        if (stream && !succeeded(PyObject_CallMethod(stream, "flush", NULL)))
            PyErr_Clear();
    }
    PyErr_Restore(type, value, traceback);
}

static void thaw(const struct interpreter *interpreter)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    preimport_release();
    Py_DecRef(PyObject_CallFunction(support(interpreter, "thaw"), NULL));
    PyErr_Restore(type, value, traceback);
}

/* Clears the exception if it is a SystemExit with a plain code, and gives that code. */
static bool take_plain_exit(const struct interpreter *interpreter, int *code)
{
    if (!PyErr_ExceptionMatches(PyExc_SystemExit) || is_traced())
        return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *result = PyObject_CallFunction(support(interpreter, "plain_exit_code"), "(O)", value);
    long plain = result ? PyLong_AsLong(result) : -1;
    Py_DecRef(result);
    PyErr_Restore(type, value, traceback);
    if (plain < 0)
        return false;
    PyErr_Clear();
    *code = (int)plain;
    return true;
}

/* The first two steps of Python's shutdown, which it will not repeat. They are taken from C, so
 * that what they call has no frame of ours beneath it. */
static void finish_threads_and_exit_handlers(const struct interpreter *interpreter)
{
    PyObject *threading = PyDict_GetItemString(PyImport_GetModuleDict(), "threading");
    Py_IncRef(threading);
    if (threading && !succeeded(PyObject_CallMethod(threading, "_shutdown", NULL)))
        PyErr_WriteUnraisable(threading);
    Py_DecRef(threading);
    if (!succeeded(PyObject_CallFunction(support(interpreter, "run_exit_handlers"), NULL)))
        PyErr_Clear();
}

static int shut_down(const struct interpreter *interpreter, int code)
{
    finish_threads_and_exit_handlers(interpreter);
    if (!is_traced() &&
        is_true(PyObject_CallFunction(support(interpreter, "nothing_is_left_to_do"), NULL)))
        return code;
    thaw(interpreter);
    return Py_FinalizeEx() < 0 ? FLUSH_FAILED : code;
}

static void forget(PyObject *globals, const char *name)
{
    if (PyDict_DelItemString(globals, name) < 0)
        PyErr_Clear();
}

/* PyErr_Print then goes through a shutdown of its own, which must reach every object. */
static bool printing_may_exit(void)
{
    return PyErr_ExceptionMatches(PyExc_SystemExit) || PySys_GetObject("excepthook") != usual_hook;
}

/* PyRun_SimpleFile would do this, but on SystemExit it goes straight to a full shutdown. */
int interpreter_run(const struct interpreter *interpreter, const struct script *script)
{
    PyObject *globals = interpreter->globals;
    Py_IncRef(globals);
    bool completed = succeeded(
        PyRun_FileExFlags(script->file, script->path, Py_file_input, globals, globals, true, NULL));
    flush_streams();

    int code = completed ? 0 : 1;
    bool interrupted = PyErr_Occurred() == PyExc_KeyboardInterrupt;
    if (completed || !take_plain_exit(interpreter, &code)) {
        if (!completed) {
            if (printing_may_exit())
                thaw(interpreter);
            PyErr_Print();
        }
        forget(globals, "__file__");
        forget(globals, "__cached__");
    }
    Py_DecRef(globals);

    code = shut_down(interpreter, code);
    if (!interrupted)
        return code;
    signal(SIGINT, SIG_DFL);
    kill(getpid(), SIGINT);
    return 128 + SIGINT;
}
