/* The part of Python's C interface that the runner uses. It is declared here, with only structs
 * that never change, so that one build serves whichever CPython from 3.10 on an image has. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

typedef struct PyObject PyObject;

typedef struct {
    int type;
    const char *function;
    const char *message;
    int exit_code;
} PyStatus;

/* Several times the size that it has in any release. */
typedef struct {
    _Alignas(16) char opaque[4096];
} PyConfig;

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *arguments);
    int flags;
    const char *doc;
} PyMethodDef;

enum {
    METH_VARARGS = 1,
    Py_file_input = 257,
};

extern PyObject *PyExc_SystemExit;
extern PyObject *PyExc_KeyboardInterrupt;

void PyConfig_InitPythonConfig(PyConfig *config);
PyStatus PyConfig_SetBytesArgv(PyConfig *config, ssize_t count, char *const *arguments);
void PyConfig_Clear(PyConfig *config);
PyStatus Py_InitializeFromConfig(const PyConfig *config);
int PyStatus_Exception(PyStatus status);
int Py_FinalizeEx(void);

PyObject *PyRun_StringFlags(const char *source, int start, PyObject *globals, PyObject *locals,
                            void *flags);
PyObject *PyRun_FileExFlags(FILE *file, const char *name, int start, PyObject *globals,
                            PyObject *locals, int close_it, void *flags);

PyObject *PyImport_AddModule(const char *name);
PyObject *PyImport_GetModuleDict(void);
PyObject *PyModule_GetDict(PyObject *module);
PyObject *PySys_GetObject(const char *name);

PyObject *PyDict_New(void);
PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
PyObject *PyDict_GetItem(PyObject *dict, PyObject *key);
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
void PyDict_Clear(PyObject *dict);
int PyDict_DelItemString(PyObject *dict, const char *key);
PyObject *PyBytes_FromStringAndSize(const char *bytes, ssize_t size);
PyObject *PyUnicode_DecodeFSDefault(const char *text);
PyObject *PyUnicode_DecodeFSDefaultAndSize(const char *text, ssize_t size);
long PyLong_AsLong(PyObject *number);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
PyObject *PyCMethod_New(PyMethodDef *definition, PyObject *self, PyObject *module, PyObject *type);

PyObject *PyObject_Call(PyObject *callable, PyObject *arguments, PyObject *keywords);
PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
PyObject *PyObject_CallMethod(PyObject *object, const char *name, const char *format, ...);
int PyObject_IsTrue(PyObject *object);
void PyObject_GC_Track(void *object);
void PyObject_GC_UnTrack(void *object);
void *PyObject_Malloc(size_t size);
void PyObject_Free(void *block);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);

PyObject *PyErr_Occurred(void);
int PyErr_ExceptionMatches(PyObject *type);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_NormalizeException(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);
void PyErr_Print(void);
void PyErr_WriteUnraisable(PyObject *context);
void PyErr_Clear(void);
