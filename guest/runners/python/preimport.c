#include "guest/runners/python/preimport.h"

#include <sys/param.h>

#include "guest/protocol/embed.h"
#include "guest/runners/python/calls.h"
#include "guest/runners/python/heap.h"

EMBED_FILE(preimport_source, "guest/runners/python/preimport.py");

#define IMPORT_FUNCTION "_find_and_load"

static PyObject *own, *original;
static uint64_t *unused;

static PyObject *find(const char *name)
{
    return PyDict_GetItemString(own, name);
}

/* Takes the place of importlib's function. Being C, it adds no frame to an import's traceback. */
static PyObject *find_and_load(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *name = PyTuple_GetItem(arguments, 0);
    if (!name)
        return NULL;
    if (PyDict_GetItem(find("records"), name) && !is_traced()) {
        PyObject *size = PyObject_CallFunction(find("hand_over"), "(O)", name);
        if (!size)
            return NULL;
        long bytes = PyLong_AsLong(size);
        Py_DecRef(size);
        *unused -= MIN((uint64_t)MAX(bytes, 0), *unused);
    }
    return PyObject_Call(original, arguments, NULL);
}

bool preimport_modules(uint64_t *unused_bytes)
{
    static PyMethodDef definition = {IMPORT_FUNCTION, find_and_load, METH_VARARGS, NULL};
    unused = unused_bytes;
    if (!(own = run_in_new_namespace(preimport_source)) ||
        !succeeded_or_printed(PyObject_CallFunction(find("import_all"), NULL)))
        return false;
    heap_close_holes();
    if (!succeeded_or_printed(PyObject_CallFunction(find("gather_records"), NULL)))
        return false;
    PyObject *importlib = PyModule_GetDict(find("bootstrap"));
    Py_IncRef(original = PyDict_GetItemString(importlib, IMPORT_FUNCTION));
    PyObject *replacement = PyCMethod_New(&definition, NULL, NULL, NULL);
    return original && replacement &&
           PyDict_SetItemString(importlib, IMPORT_FUNCTION, replacement) == 0;
}

void preimport_release(void)
{
    PyDict_Clear(find("records"));
    PyDict_Clear(find("template_modules"));
    PyDict_Clear(find("recorded"));
}
