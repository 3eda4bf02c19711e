#include "guest/runners/python/preimport.h"

#include <sys/param.h>

#include "guest/protocol/embed.h"
#include "guest/runners/python/calls.h"

EMBED_FILE(preimport_source, "guest/runners/python/preimport.py");

#define IMPORT_FUNCTION "_find_and_load"

static PyObject *own, *original;
static uint64_t *unused;

static PyObject *find(const char *name)
{
    return PyDict_GetItemString(own, name);
}

/* Consumes the result of a call that gives a number of bytes. */
static bool take_size(PyObject *result, uint64_t *bytes)
{
    *bytes = result ? (uint64_t)MAX(PyLong_AsLong(result), 0) : 0;
    return succeeded(result);
}

/* Takes the place of importlib's function. Being C, it adds no frame to an import's traceback. */
static PyObject *find_and_load(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *name = PyTuple_GetItem(arguments, 0);
    uint64_t bytes = 0;
    if (!name || (PyDict_GetItem(find("waiting"), name) && !is_traced() &&
                  !take_size(PyObject_CallFunction(find("hand_over"), "(O)", name), &bytes)))
        return NULL;
    if (bytes > 0)
        *unused -= MIN(bytes, *unused);
    return PyObject_Call(original, arguments, NULL);
}

bool preimport_modules(uint64_t *unused_bytes)
{
    static PyMethodDef definition = {IMPORT_FUNCTION, find_and_load, METH_VARARGS, NULL};
    unused = unused_bytes;
    if (!(own = run_in_new_namespace(preimport_source)))
        return false;
    if (!take_size(PyObject_CallFunction(find("import_all"), NULL), unused)) {
        PyErr_Print();
        return false;
    }
    PyObject *importlib = PyModule_GetDict(find("bootstrap"));
    Py_IncRef(original = PyDict_GetItemString(importlib, IMPORT_FUNCTION));
    PyObject *replacement = PyCMethod_New(&definition, NULL, NULL, NULL);
    return original && replacement &&
           PyDict_SetItemString(importlib, IMPORT_FUNCTION, replacement) == 0;
}
