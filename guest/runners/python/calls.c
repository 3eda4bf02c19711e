#include "guest/runners/python/calls.h"

static PyObject *get_tracer, *get_profiler;

void calls_prepare(void)
{
    Py_IncRef(get_tracer = PySys_GetObject("gettrace"));
    Py_IncRef(get_profiler = PySys_GetObject("getprofile"));
}

bool succeeded(PyObject *result)
{
    Py_DecRef(result);
    return result != NULL;
}

bool succeeded_or_printed(PyObject *result)
{
    if (!result)
        PyErr_Print();
    return succeeded(result);
}

bool is_true(PyObject *result)
{
    bool truth = result && PyObject_IsTrue(result) == 1;
    Py_DecRef(result);
    PyErr_Clear();
    return truth;
}

PyObject *run_in_new_namespace(const char *source)
{
    PyObject *own = PyDict_New();
    return own && succeeded_or_printed(PyRun_StringFlags(source, Py_file_input, own, own, NULL))
               ? own
               : NULL;
}

bool is_traced(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool traced = is_true(PyObject_CallFunction(get_tracer, NULL)) ||
                  is_true(PyObject_CallFunction(get_profiler, NULL));
    PyErr_Restore(type, value, traceback);
    return traced;
}
