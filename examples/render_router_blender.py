"""A Blender add-on that submits the open file's frames. Install render_router.py beside it."""

import getpass

import bpy
from render_router import Farm, FarmError

bl_info = {"name": "render-router", "blender": (3, 0, 0), "category": "Render", "location": "Render > Submit to farm"}


def jobs_of(scene):
    shot = bpy.path.display_name_from_filepath(bpy.data.filepath)
    common = {
        "scene": bpy.data.filepath,
        "output": bpy.path.abspath(scene.render.filepath),
        "shot": shot,
        "user": getpass.getuser(),
    }
    frames = range(scene.frame_start, scene.frame_end + 1, scene.frame_step)
    return [{"id": f"{shot}-{frame}", "frame": frame, **common} for frame in frames]


class RENDER_OT_submit_to_farm(bpy.types.Operator):
    """Submit each frame of the saved file as a job"""

    bl_idname = "render.submit_to_farm"
    bl_label = "Submit to farm"

    tier: bpy.props.StringProperty(name="Tier", default="gpu")
    priority: bpy.props.EnumProperty(
        name="Priority", default="normal", items=[(name, name.title(), "") for name in ("high", "normal", "low")]
    )

    def invoke(self, context, _event):
        return context.window_manager.invoke_props_dialog(self)

    def execute(self, context):
        try:
            # Without a window, Blender calls every file changed.
            if not bpy.data.filepath or (bpy.data.is_dirty and not bpy.app.background):
                raise FarmError("Save the file first: the farm renders what is on disk.")
            receipts = Farm().submit(jobs_of(context.scene), self.tier, self.priority)
        except FarmError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        warning = receipts[-1].get("warning")
        self.report({"WARNING" if warning else "INFO"}, f"Submitted {len(receipts)} frames. {warning or ''}")
        return {"FINISHED"}


def menu_entry(menu, _context):
    menu.layout.operator(RENDER_OT_submit_to_farm.bl_idname)


def register():
    bpy.utils.register_class(RENDER_OT_submit_to_farm)
    bpy.types.TOPBAR_MT_render.append(menu_entry)


def unregister():
    bpy.types.TOPBAR_MT_render.remove(menu_entry)
    bpy.utils.unregister_class(RENDER_OT_submit_to_farm)
